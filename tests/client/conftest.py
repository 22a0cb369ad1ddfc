from tests.service.fixtures import inside, managed  # noqa: F401
