import threading
import types
import uuid

import pytest
import torch

from harness.worker.process.device_memory import reserve


@pytest.mark.unit
def test_a_worker_waits_while_others_hold_all_the_memory(monkeypatch):
    facts = types.SimpleNamespace(total_memory=5 << 30, uuid=uuid.uuid4())
    monkeypatch.setattr(torch.cpu, "get_device_properties", lambda _: facts, raising=False)
    as_a_new_worker = reserve.__wrapped__
    with as_a_new_worker("cpu:0") as first, as_a_new_worker("cpu:0"):
        third = threading.Thread(target=lambda: as_a_new_worker("cpu:0").close(), daemon=True)
        third.start()
        third.join(0.3)
        assert third.is_alive()
        first.close()
        third.join(20)
        assert not third.is_alive()
