"""The distribution nearest to Q that meets several targets."""
