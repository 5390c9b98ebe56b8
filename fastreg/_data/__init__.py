"""The user's data as matrices of one type, and the checked options that go with it."""
