"""The commands of `memctl`, grouped by topic. `memd.cli.app` loads only the module that it needs."""
