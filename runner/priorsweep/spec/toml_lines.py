"""The line of each key in a valid TOML text, which tomli does not keep."""

import re
from collections import Counter

import tomli

from priorsweep.errors import Key

TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\n\[\]{}=,.]|[^\s\[\]{}=,.#"']+""",
    re.DOTALL,
)


def toml_lines(text: str) -> dict[Key, int]:
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self.tokens: list[tuple[str, int]] = []
        self.lines: dict[Key, int] = {}
        line = 1
        for token in TOKEN.findall(text + "\n"):
            if not token.startswith("#"):
                self.tokens.append((token, line))
            line += token.count("\n")
        self.tokens.reverse()

    def scan(self) -> dict[Key, int]:
        table: Key = ()
        entries: Counter[Key] = Counter()
        while self.tokens:
            if self.skip("\n"):
                continue
            if not self.skip("["):
                self.value(self.key(table, entries))
                continue
            is_list, line = self.skip("["), self.tokens[-1][1]
            table = self.key((), entries)
            if is_list:
                entries[table] += 1
                table = (*table, entries[table] - 1)
                self.lines[table] = line
                self.skip("]")
        return self.lines

    def skip(self, *choices: str) -> bool:
        return self.tokens[-1][0] in choices and bool(self.tokens.pop())

    def key(self, key: Key, entries: Counter[Key]) -> Key:
        while not self.skip("=", "]"):
            token, line = self.tokens.pop()
            if token != ".":
                key = (*key, entries[key] - 1) if entries[key] else key
                key = (*key, tomli.loads(f"name = {token}")["name"] if token[0] in "\"'" else token)
                self.lines.setdefault(key, line)
        return key

    def value(self, key: Key) -> None:
        if self.skip("{"):
            while not self.skip("}"):
                if not self.skip(",", "\n"):
                    self.value(self.key(key, Counter()))
        elif self.skip("["):
            count = 0
            while not self.skip("]"):
                if not self.skip(",", "\n"):
                    self.lines[(*key, count)] = self.tokens[-1][1]
                    self.value((*key, count))
                    count += 1
        else:
            while self.tokens[-1][0] not in (",", "]", "}", "\n"):
                self.tokens.pop()
