"""pi0.5 and SmolVLA, trained at a tiny random size with a local tokenizer."""

import warnings

import numpy as np
import pytest
import torch

import roboreel
from roboreel._integrations.lerobot.policies import follow_resizing
from roboreel._integrations.lerobot.recipe import Loading
from tests.fixtures.lerobot import FRONT, TASKS, build
from tests.fixtures.mcap import MS, START, as_json, compressed, write_mcap
from tests.fixtures.training import run_training, write_config
from tests.fixtures.video import still

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
COMMON = {"device": "cpu", "chunk_size": 5, "n_action_steps": 5}


@pytest.fixture
def tokenizer(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<pad>", "<unk>", "<fake>", "<global>", *" ".join(["wave", *TASKS]).split()]
    own = Tokenizer(models.WordLevel({w: n for n, w in enumerate(dict.fromkeys(words))}, "<unk>"))
    own.pre_tokenizer = pre_tokenizers.Whitespace()
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=own,
        pad_token="<pad>",
        unk_token="<unk>",
        extra_special_tokens={"fake_image_token": "<fake>", "global_image_token": "<global>"},
    )
    made.save_pretrained(tmp_path / "model")
    return made


def wandering_robots(folder):
    """Two arms that stand far from 0 and move a little, so only relative statistics fit them."""
    rng, entries = np.random.default_rng(0), []
    image = still(np.full((16, 24, 3), 200, np.uint8))
    for width, probability in ((3, 0.7), (5, 0.3)):
        path = 50 * width + rng.normal(size=(61, width)).cumsum(axis=0)
        messages = []
        for step in range(60):
            time = START + 100 * MS * step
            messages += [
                as_json("s", time, path[step].tolist()),
                as_json("a", time, path[step + 1].tolist()),
                compressed("/cam", time, image),
                compressed("/wrist", time, image),
            ]
        write_mcap(folder / f"arm{width}/0.mcap", messages)
        mapping = {"states": ["s"], "actions": ["a"], "images": ["/cam"], "task": "wave"}
        entries.append({"path": f"arm{width}", "mcap": mapping, "probability": probability})
    return entries


def check_steps(steps, tokenizer):
    assert np.isfinite([loss for _, loss in steps]).all()
    tokens = torch.cat([batch["observation.language.tokens"] for batch, _ in steps])
    assert (tokens == tokenizer.convert_tokens_to_ids("wave")).any(dim=1).all()
    return torch.cat([batch["action"][~batch["action_is_pad"]] for batch, _ in steps]).numpy()


def test_pi05_trains_on_relative_targets_within_about_one(tmp_path, monkeypatch, tokenizer):
    from lerobot.policies.pi05 import modeling_pi05 as pi05

    def tiny_paligemma(config):
        config.vision_config.update(TINY | {"num_hidden_layers": 1, "projection_dim": 32})
        config.text_config.vocab_size = 64
        return paligemma(config=config)

    def tiny_expert(config):
        config.vocab_size = 64
        return expert(config=config)

    paligemma, expert = pi05.PaliGemmaForConditionalGenerationWithPiGemma, pi05.PiGemmaForCausalLM
    size = pi05.GemmaConfig(width=32, depth=1, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=4)
    monkeypatch.setattr(pi05, "get_gemma_config", lambda _: size)
    monkeypatch.setattr(pi05, paligemma.__name__, tiny_paligemma)
    monkeypatch.setattr(pi05, expert.__name__, tiny_expert)
    policy = COMMON | {
        "type": "pi05",
        "text_tokenizer_name": str(tmp_path / "model"),
        "image_resolution": [28, 28],
        "use_relative_actions": True,
        "relative_exclude_joints": [],
    }
    section = {"datasets": wandering_robots(tmp_path), "image_size": 28}
    section["datasets"][0]["mcap"]["images"].append("/wrist")
    config = write_config(tmp_path, policy=policy, roboreel=section, batch_size=20, steps=6)
    with pytest.warns(roboreel.RoboreelWarning, match="wrist black .* Give it black frames"):
        targets = check_steps(run_training(monkeypatch, "-c", config), tokenizer)
    np.testing.assert_allclose(
        np.quantile(targets[:, :3], [0.01, 0.99], axis=0).T, [[-1, 1]] * 3, 0.1
    )
    assert (np.abs(targets) <= 1.001).mean() > 0.97
    assert (np.abs(targets[:, 3:]) < 1e-4).mean() == pytest.approx(0.7, abs=0.03)


def test_smolvla_trains_on_a_mixture(tmp_path, monkeypatch, tokenizer):
    text = TINY | {"model_type": "llama", "num_hidden_layers": 2, "num_key_value_heads": 2}
    transformers.SmolVLMConfig(
        text_config=text | {"vocab_size": 64, "head_dim": 16, "pad_token_id": 0},
        vision_config=TINY | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        pad_token_id=0,
    ).save_pretrained(tmp_path / "model")
    processor = type("Processor", (), {"tokenizer": tokenizer})  # All that the policy asks of it.
    monkeypatch.setattr(transformers.AutoProcessor, "from_pretrained", lambda *_, **__: processor)
    policy = COMMON | {
        "type": "smolvla",
        "vlm_model_name": str(tmp_path / "model"),
        "num_vlm_layers": 2,
        "resize_imgs_with_padding": [32, 32],
    }
    section = {"datasets": wandering_robots(tmp_path), "image_size": 32}
    section["datasets"][0]["mcap"]["images"].append("/wrist")
    config = write_config(tmp_path, policy=policy, roboreel=section, batch_size=20, steps=6)
    targets = check_steps(steps := run_training(monkeypatch, "-c", config), tokenizer)[:, :3]
    for batch, _ in steps:
        is_narrow = batch["action_dim_is_pad"][:, -1]
        assert torch.equal(batch["observation.images.wrist_padding_mask"], is_narrow)
    np.testing.assert_allclose([targets.mean(axis=0), targets.std(axis=0) - 1], 0, atol=0.05)


@pytest.mark.parametrize("kind", ["pi05", "smolvla"])
@pytest.mark.parametrize("side", [32, 224])
def test_training_images_are_the_deployed_ones_or_a_warning_says_so(tmp_path, kind, side):
    from lerobot.policies import make_policy_config
    from lerobot.policies.common.vla_utils import resize_with_pad, resize_with_pad_torch

    setting = "image_resolution" if kind == "pi05" else "resize_imgs_with_padding"
    policy = make_policy_config(kind, device="cpu", **{setting: (side, side)})
    source = roboreel.open(build(tmp_path))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        mode = follow_resizing(policy, Loading(image_size=side), source).resize
    ours = roboreel.Dataset(source, image_size=side, resize=mode).batch([5])[FRONT] / 255
    whole = torch.from_numpy(roboreel.Dataset(source).batch([5])[FRONT]) / 255
    if kind == "pi05":
        theirs = resize_with_pad_torch(whole, side, side)
    else:
        theirs = resize_with_pad(whole, side, side, pad_value=0)
    assert np.abs(ours - theirs.numpy()).mean() < (0.05 if said else 1.5 / 255)
    assert ["antialiasing" in str(each.message) for each in said] == [True] * (side == 32)
