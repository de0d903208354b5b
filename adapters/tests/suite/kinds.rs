use serde_json::json;
use stillhere_adapters::server::Kind;
use stillhere_adapters::server::catalog::{self, Model};

#[test]
fn a_model_list_gives_the_kind_away() {
    let recognise = |owner: Option<&str>, software| {
        Kind::recognise(&json!({ "data": [{ "id": "m", "owned_by": owner }] }), software)
    };
    for (owner, kind) in [
        ("llamacpp", Kind::LlamaCpp),
        ("vllm", Kind::Vllm),
        ("sglang", Kind::Sglang),
        ("llama-swap", Kind::LlamaSwap),
        ("organization_owner", Kind::LmStudio),
    ] {
        assert_eq!(recognise(Some(owner), ""), Some(kind));
    }
    assert_eq!(recognise(None, "BaseHTTP/0.6 Python/3.12"), Some(Kind::MlxLm));
    assert_eq!([recognise(Some("local"), "BaseHTTP/0.6"), recognise(None, "nginx")], [None; 2]);
}

#[test]
fn context_sizes_come_from_where_each_kind_keeps_them() {
    let context = |kind, entry, details| {
        catalog::models(kind, &json!({ "data": [entry] }), &details)[0].context
    };
    let per_slot = json!({ "default_generation_settings": { "n_ctx": 4096 } });
    let loaded = json!({ "models": [{ "key": "m", "loaded_instances": [{ "config": { "context_length": 2048 } }] }] });
    assert_eq!(
        context(Kind::LlamaCpp, json!({ "id": "m", "meta": { "n_ctx": 8192 } }), per_slot),
        Some(4096)
    );
    assert_eq!(
        context(Kind::Vllm, json!({ "id": "m", "max_model_len": 1024 }), json!(null)),
        Some(1024)
    );
    assert_eq!(context(Kind::LmStudio, json!({ "id": "m" }), loaded), Some(2048));
}

#[test]
fn ollamas_context_is_the_larger_of_the_loaded_one_and_a_capped_maximum() {
    for (loaded, trained, expected) in
        [(None, 262_144, 32_768), (Some(4096), 8192, 8192), (Some(65_536), 262_144, 65_536)]
    {
        let mut model = Model { context: loaded, ..Model::named("m") };
        model.read_ollama_show(
            &json!({ "model_info": { "general.architecture": "a", "a.context_length": trained } }),
        );
        assert_eq!(model.context, Some(expected));
    }
}
