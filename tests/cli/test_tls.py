import socket

from asking import COIN
from tools.commands import priorsweep


def test_a_tls_address_without_certificates_says_what_to_set(tmp_path):
    (spec := tmp_path / "coin.toml").write_text(COIN + "sweep.a = [1, 2]")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tls://127.0.0.1:{server.getsockname()[1]}"
        said = priorsweep("run", spec, "--out", tmp_path, "--dask", address, exits=2)
    assert "needs valid TLS certificates" in said and "its own fault" not in said
