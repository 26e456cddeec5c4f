//! What a server says that it charged for a call. Gateways do, in any wire format.

use http::HeaderMap;
use serde_json::Value;

/// OpenRouter's `usage.cost`, xAI's ticks, or the header of a LiteLLM proxy.
pub(super) fn dollars(headers: &HeaderMap, body: &Value) -> Option<f64> {
    const TICKS_IN_A_DOLLAR: f64 = 1e10;
    let is_amount = |dollars: &f64| dollars.is_finite() && *dollars >= 0.0;
    let (usage, amount) = (&body["usage"], |value: &Value| value.as_f64().filter(is_amount));
    if usage["is_byok"] == true {
        // With the user's own key, `cost` is only the gateway's fee.
        return Some(amount(&usage["cost"])? + amount(&usage["cost_details"]["upstream_inference_cost"])?)
            .filter(is_amount);
    }
    // The header is 0 for a model that the proxy cannot price, and for a stream that has yet to run.
    let header = || headers.get("x-litellm-response-cost")?.to_str().ok()?.parse().ok();
    amount(&usage["cost"])
        .or_else(|| Some(amount(&usage["cost_in_usd_ticks"])? / TICKS_IN_A_DOLLAR))
        .or_else(|| header().filter(|dollars| is_amount(dollars) && *dollars > 0.0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_and_sound_bill_counts() {
        let own_key = |upstream| json!({ "cost": 0.25, "is_byok": true, "cost_details": { "upstream_inference_cost": upstream } });
        for (usage, header, expected) in [
            (json!({ "cost": 0.5, "cost_details": { "upstream_inference_cost": 0.5 } }), "", Some(0.5)),
            (json!({ "cost": 0 }), "", Some(0.0)),
            (own_key(json!(5)), "", Some(5.25)),
            (own_key(Value::Null), "", None),
            (json!({ "cost_in_usd_ticks": 5_000_000_000_u64 }), "", Some(0.5)),
            (json!({}), "1.5e-3", Some(0.0015)),
            (json!({}), "0.0", None),
            (json!({ "cost": -1 }), "NaN", None),
            (json!("free"), "inf", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("x-litellm-response-cost", header.parse().unwrap());
            assert_eq!(dollars(&headers, &json!({ "usage": usage })), expected, "{usage} {header}");
        }
    }
}
