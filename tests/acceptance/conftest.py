def pytest_configure(config):
    config.addinivalue_line("markers", "install: needs the package index; runs with MEMD_TEST_INSTALL=1")
