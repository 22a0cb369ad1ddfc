"""The checks that find what is wrong with a store. They change nothing."""
