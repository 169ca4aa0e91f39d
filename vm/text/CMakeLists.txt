hvm_library(hvm_text
  SOURCES json.cc marked_text.cc tokenizer.cc unicode.cc value.cc
    tokenizer/added_tokens.cc tokenizer/bpe.cc tokenizer/characters.cc tokenizer/decoder.cc
    tokenizer/frame.cc tokenizer/normalizer.cc tokenizer/pattern.cc tokenizer/pre_tokenizer.cc
    tokenizer/subword_model.cc tokenizer/unigram.cc tokenizer/word_piece.cc
    chat_template.cc jinja/builtins.cc jinja/expression_parser.cc jinja/lexer.cc
    jinja/operators.cc jinja/parser.cc
    jinja/renderer.cc jinja/sequence_builtins.cc jinja/text_builtins.cc jinja/work.cc
  DEPS hvm_json absl::flat_hash_map PkgConfig::pcre2 PkgConfig::utf8proc)
