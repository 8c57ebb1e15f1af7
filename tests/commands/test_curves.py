from support import torch


def test_a_training_log_is_drawn_with_other_seeds(torchbisect, index):
    index.add(torch("1.0.0", "DECAY = 1"), torch("1.1.0", "DECAY = 1.01"))
    source = """
        import random, torch
        random.seed(0)
        loss = 1 + random.random()
        for step in range(6):
            print(f"step {step} loss {loss:.5f}")
            loss *= 0.8 * (torch.DECAY if step > 1 else 1)
    """
    ran = torchbisect(torchbisect.write(source), "--from", "1.0", "--to", "1.1")
    (drawn,) = ran.result["changes"][0]["curves"]
    assert (drawn["parts_at"], drawn["label"]) == (3, "loss") and drawn["seeds"] >= 4
    assert "as they would by rounding drift" in ran.stdout
