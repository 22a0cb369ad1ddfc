"""Answers a question from a large file, for `memctl distill`. It runs in the client, without the daemon.

`source` reads the file. If `distill.command` is set, `delegate` pipes the text to that command. Otherwise
`rows` splits the text, `question` and `ranking` find the best matches, `surroundings` adds their context, and
`passages` formats as many as fit.
"""
