"""Each field of transformers' config classes is followed, refused, or named here as irrelevant.

A field is given a value that means nothing. Whatever reads the field must then name it in an error.
"""

import dataclasses
import json
from pathlib import Path

import pytest
import transformers

from tests.support import tiny_checkpoints as tiny

NONSENSE = "nonsense"

IRRELEVANT = {
    "training": "initializer_range attention_dropout attention_probs_dropout_prob attn_pdrop"
    " classifier_dropout dropout embd_pdrop hidden_dropout_prob problem_type qa_dropout"
    " output_router_logits resid_pdrop router_aux_loss_coef router_jitter_noise"
    " seq_classif_dropout sinusoidal_pos_embds",
    "how transformers runs": "chunk_size_feed_forward is_encoder_decoder output_hidden_states"
    " pretraining_tp reorder_and_upcast_attn return_dict transformers_version use_cache",
    "how Mamba is initialised or run": "chunk_size mamba_chunk_size mamba_ssm_cache_dtype"
    " time_step_floor time_step_max time_step_min use_mamba_kernels",
    "the tokenizer's to say": "bos_token_id",
    "ModernBERT's training and tokenizer": "cls_token_id decoder_bias deterministic_flash_attn"
    " embedding_dropout initializer_cutoff_factor mlp_dropout sep_token_id sparse_prediction"
    " sparse_pred_ignore_index",
    "the names of labels": "label2id",
    "a head that is refused": "summary_activation summary_first_dropout summary_proj_to_labels"
    " summary_type summary_use_proj",
}
IRRELEVANT_TO_DECODERS = {"id2label", "pad_token_id"}
IRRELEVANT_TO_ENCODERS = {"eos_token_id", "tie_word_embeddings"}
UNREAD_BY_NEMOTRON = {
    "in transformers too": "attention_bias expand hidden_dropout mamba_proj_bias"
    " moe_shared_expert_overlap num_logits_to_keep rescale_prenorm_residual residual_in_fp32"
    " sliding_window",
    "for a head that is left out": "mtp_layers_block_type num_nextn_predict_layers",
}

IRRELEVANT_TO_GENERATION = {
    "the request's to say": "max_length max_new_tokens max_time num_return_sequences",
    "the tokenizer's to say": "bos_token_id pad_token_id",
    "for beams, which are refused": "diversity_penalty early_stopping length_penalty low_memory",
    "for encoder-decoders": "decoder_start_token_id",
    "for logits that fail a request here": "remove_invalid_values",
    "of no effect on the tokens": "assistant_confidence_threshold assistant_early_exit"
    " assistant_lookbehind cache_config cache_implementation compile_config"
    " continuous_batching_config disable_compile is_assistant max_cache_len"
    " max_matching_ngram_size num_assistant_tokens num_assistant_tokens_schedule"
    " output_attentions output_hidden_states output_logits output_scores prefill_chunk_size"
    " prompt_lookup_num_tokens renormalize_logits return_dict_in_generate speculation_type"
    " target_lookbehind transformers_version use_cache use_mtp",
    "for an assistant that a caller supplies": "assistant_ensemble_weight",
}


def words(groups):
    return set(" ".join(groups.values()).split())


def refusal(hvm, **files):
    for name, content in files.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    return hvm.error("compile", ".", "-o", "m.hvm", "--target=cpu", "--random-weights")


def test_every_family_has_a_tiny_checkpoint(hvm):
    listed = refusal(hvm, config={"model_type": NONSENSE}).partition("The decoders are ")[2]
    types = set(listed.replace("; the encoders are", ",").strip().split(", "))
    with_towers = {"gemma3", "gemma4", "mistral3", "qwen3_5", "qwen3_5_moe"}
    assert types == {config["model_type"] for config in tiny.FAMILIES.values()} | with_towers


# The first tiny checkpoint of each family.
CONFIGS = {config["model_type"]: config for config in reversed(tiny.FAMILIES.values())}


@pytest.mark.parametrize("model_type", CONFIGS)
def test_a_config_field_is_read_or_irrelevant(hvm, model_type):
    config = CONFIGS[model_type] | {"rope_scaling": None}
    config |= {"use_sliding_window": True, "max_window_layers": 0}  # So that the window is read.
    fields = {field.name for field in dataclasses.fields(transformers.CONFIG_MAPPING[model_type])}
    fields -= words(IRRELEVANT)
    fields -= IRRELEVANT_TO_ENCODERS if tiny.is_encoder(config) else IRRELEVANT_TO_DECODERS
    if model_type in ("bert", "distilbert", "modernbert", "mpnet"):
        fields.remove("pad_token_id")  # Only RoBERTa counts positions by it.
    if model_type == "nemotron_h":
        fields -= words(UNREAD_BY_NEMOTRON)
    if model_type == "gpt_oss":
        fields.remove("hidden_act")  # Its experts have their own.
    if model_type == "qwen2_moe":
        config["max_window_layers"] = 1  # Its early layers are the ones that slide.
    if model_type == "xlm-roberta":
        config["architectures"] = ["XLMRobertaForSequenceClassification"]
    for field in sorted(fields):
        assert f"'{field}' is" in refusal(hvm, config=config | {field: NONSENSE})


def test_a_generation_field_is_read_or_irrelevant(hvm):
    fields = {name for name in transformers.GenerationConfig().to_dict() if name[0] != "_"}
    for field in sorted(fields - words(IRRELEVANT_TO_GENERATION)):
        generation = {"do_sample": True, field: {NONSENSE: 1}}
        message = refusal(hvm, config=tiny.FAMILIES["llama"], generation_config=generation)
        assert f"'{field}' is" in message
