"""The host of `function` tasks. It needs only the standard library of Python 3.8."""
