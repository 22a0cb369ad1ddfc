from tests.service.fixtures import inside, managed  # noqa: F401
from tests.setup.fixtures import home, run  # noqa: F401
