"""One small model from each of twenty timm and ten transformers families, with its input."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

TIMM = [
    "convnextv2_atto",
    "deit_tiny_patch16_224",
    "dla46_c",
    "edgenext_xx_small",
    "efficientformer_l1",
    "fastvit_t8",
    "ghostnet_100",
    "hrnet_w18_small",
    "levit_128s",
    "mixnet_s",
    "mobileone_s0",
    "mobilevit_xxs",
    "nf_regnet_b0",
    "poolformer_s12",
    "pvt_v2_b0",
    "regnetx_004",
    "repvgg_a0",
    "res2next50",
    "resnetv2_50d_gn",
    "xcit_nano_12_p16_224",
]
_SIZES = {
    "hidden_size": 256,
    "intermediate_size": 1024,
    "num_attention_heads": 4,
    "num_hidden_layers": 4,
}
_WORDS = {"vocab_size": 1000, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_TEXT = _SIZES | _WORDS
# Each family of transformers has the settings that make it small.
TRANSFORMERS: dict[str, dict[str, Any]] = {
    "albert": _TEXT,
    "bart": _WORDS | {"d_model": 256, "encoder_layers": 2, "decoder_layers": 2},
    "clip_vision_model": _SIZES | {"patch_size": 16},
    "deberta-v2": _TEXT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "gpt2": _WORDS | {"n_embd": 256, "n_head": 4, "n_layer": 4},
    "modernbert": _TEXT,
    "mpnet": _TEXT,
    "qwen3": _TEXT | {"num_key_value_heads": 2, "head_dim": 64},
    "t5": _WORDS | {"d_model": 256, "d_ff": 1024, "num_heads": 4, "num_layers": 2},
    "wav2vec2": _SIZES | {"conv_dim": [128] * 7},
}


class LastHiddenState(nn.Module):
    """Gives a model of transformers one input and one output."""

    def __init__(self, family: str) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(family, **TRANSFORMERS[family])
        config.use_cache = False
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, x: Tensor) -> Any:
        target = {"decoder_input_ids": x[:, :32]} if self.model.config.is_encoder_decoder else {}
        return self.model(x, **target).last_hidden_state


def transformer(family: str) -> tuple[nn.Module, Tensor]:
    inputs = {"clip_vision_model": torch.randn(1, 3, 224, 224), "wav2vec2": torch.randn(1, 32000)}
    return LastHiddenState(family), inputs.get(family, torch.randint(3, 1000, (1, 128)))
