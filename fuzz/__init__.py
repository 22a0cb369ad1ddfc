"""Fuzzers for the parsers, and a trial of the limits that are too slow for the test suite."""
