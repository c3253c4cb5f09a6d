import pytest

from bmfast._memory import memory_limit, require_memory


def test_only_what_cannot_fit_is_refused_with_its_size():
    require_memory(memory_limit(), "This")
    with pytest.raises(MemoryError, match=r"A result needs 1,000,000\.0 GB of memory.* Ask for less\.$"):
        require_memory(1e15, "A result", "Ask for less.")
