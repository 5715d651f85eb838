"""What a study may come to: `chance` and `expected`, after more data or when it ends."""
