"""The conformance kit: small named checks that a family's mathematics agrees with itself.

@parametrize_with_checks("gamma-exponential")
def test_conforms(check):
    check()
"""

from priorsweep.testing.kit import CHECKS, Outcome, check_family, parametrize_with_checks

__all__ = ["CHECKS", "Outcome", "check_family", "parametrize_with_checks"]
