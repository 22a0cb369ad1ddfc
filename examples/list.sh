#!/bin/sh
# Lists the personal store with no memd code at all: one line of JSON in, one out. The daemon must be running.
# `-t 10` keeps socat waiting for the answer after its input has ended.

echo '{"jsonrpc":"2.0","id":1,"method":"list","params":{"store":"user"}}' | socat -t 10 - "UNIX-CONNECT:${MEMD_SOCKET:-${MEMD_HOME:-$HOME/.local/state/memd}/memd.sock}"
