"""The process that serves stores over a Unix socket."""
