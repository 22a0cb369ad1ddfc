"""Has the user's own agent propose a shorter index, for `memctl tidy`. It runs in the client.

`prompt` has the instructions, `reader` chooses and runs the program, and `answer` checks that what came back
is an index. The daemon then checks and files the proposal, as for `compact --index`.
"""
