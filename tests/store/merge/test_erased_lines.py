from memd.store.merge import erased_lines

STAMPED = '---\nmetadata:\n  id: "a"\n  schema: 1\n{}---\nbody\n'


def test_a_header_of_only_bookkeeping_is_no_loss():
    assert erased_lines(STAMPED.format(""), "body\n") == []
    assert erased_lines(STAMPED.format("  type: user\n"), "body\n") == [0, 1, 4, 5]
