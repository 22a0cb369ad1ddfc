#!/bin/sh
# Adds a line to the project's `worklog` record: the time, the branch and its last commit.
# Run it from an agent's SessionEnd hook, or as git's post-commit hook.
#
# `--create --append` needs no rev, so any number of these can run at once and every line stays.

branch=$(git branch --show-current 2>/dev/null)
commit=$(git log -1 --format='%h %s' 2>/dev/null)

memctl edit worklog --create --title "Work log" --hook "Which branch was worked on, and when" \
    --append "- $(date -u +%Y-%m-%dT%H:%MZ) ${branch:-no branch}: ${commit:-no commit}" >/dev/null

# memctl has said on stderr what went wrong, if anything. A hook that exits 2 would block the agent.
exit 0
