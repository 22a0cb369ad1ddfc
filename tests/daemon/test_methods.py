from unittest.mock import MagicMock

from memd import protocol
from memd.daemon.methods import table


def test_every_method_has_a_handler_and_every_handler_a_method():
    assert table.handlers(services=MagicMock()).keys() == protocol.METHODS.keys()
