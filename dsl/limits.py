"""Sizes past which a definition is refused, so that a slip cannot hang or exhaust the machine."""

SOURCE_CHARACTERS = 200_000
STATEMENT_TOKENS = 25_000
NESTING = 120
CALL_DEPTH = 32
EVALUATION_STEPS = 250_000
RANK = 4
ELEMENTS = 2**31 - 1
CONSTANT_ELEMENTS = 2**22
# Generated code keeps integers in its floating-point type, where these are exact.
RUN_TIME_INTEGER = 2**24
COMPILE_TIME_INTEGER = 2**63 - 1
REPORTED_ERRORS = 10
