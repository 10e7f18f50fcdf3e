"""SmolLM2-135M-Instruct (Hugging Face, Apache-2.0), written as GGUF for llama-server."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATH = Path(sys.prefix) / "smollm2-135m-instruct-q8_0.gguf"


def _json(name):
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_bytes())


def _weights():
    content = Path(hf_hub_download(REPOSITORY, "model.safetensors")).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    for name, where in json.loads(content[8:start]).items():
        if name != "__metadata__":
            first, end = (start + offset for offset in where["data_offsets"])
            # A bfloat16 is the upper half of a float32.
            halves = np.frombuffer(content[first:end], "<u2").astype(np.uint32)
            yield name, (halves << 16).view(np.float32).reshape(where["shape"])


def write():
    config, tokenizer = _json("config.json"), _json("tokenizer.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(draft := PATH.with_suffix(".part"), "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    numbers, special = (
        tokenizer["model"]["vocab"],
        {t["content"] for t in tokenizer["added_tokens"]},
    )
    tokens, kinds = sorted(numbers, key=numbers.get), gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if token in special else kinds.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_json("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _weights():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, and the original rotates halves.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(PATH)


if __name__ == "__main__" and not PATH.exists():
    write()
