"""Audit, repair, review and report on a store. Checks and planners work only on a draft."""
