"""The modules under a Lightning trainer, against the same steps written by hand."""

import pytest
import torch
from torch import nn

from shiftproof.torch import ARKS, RobustLoss


@pytest.mark.filterwarnings("ignore:::lightning")
def test_a_resumed_run_with_validation_matches_a_plain_loop(tmp_path):
    import lightning  # slow, so only the process that runs this test imports it

    class Robust(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.network = nn.Linear(4, 2)
            self.smoothed = ARKS(size=0.1, bounds=(0, 1), reduction="none", steps=2)
            self.worst_case = RobustLoss("kl:0.5", group_counts=[3, 1])

        def training_step(self, batch):
            x, y, groups = batch
            return self.worst_case(self.smoothed(self.network, x, y), groups)

        def validation_step(self, batch):
            self.log("worst_case", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    torch.manual_seed(1)
    data = torch.utils.data.TensorDataset(
        torch.rand(24, 4), torch.arange(24) % 2, torch.arange(24) % 3 - 1
    )
    batches = torch.utils.data.DataLoader(data, batch_size=8)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    checkpoint = None
    for epochs in (1, 2):
        module = Robust()
        trainer = lightning.Trainer(
            max_epochs=epochs, accelerator="cpu", default_root_dir=tmp_path, **quiet
        )
        trainer.fit(module, batches, batches, ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path

    by_hand = Robust()
    optimiser = by_hand.configure_optimizers()
    for batch in [*batches, *batches]:
        optimiser.zero_grad()
        by_hand.training_step(batch).backward()
        optimiser.step()
    assert module.worst_case.steps == 6
    torch.testing.assert_close(module.state_dict(), by_hand.state_dict())
