// Llama, Qwen3 and gpt-oss in binary64, a token at a time, from transformers' names. RoPE's frequencies are given.

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const cut = (values, size) =>
  Array.from({ length: values.length / size }, (_, i) => values.slice(i * size, (i + 1) * size));
const sigmoid = (x) => 1 / (1 + Math.exp(-x));

function softmax(scores) {
  const largest = Math.max(...scores);
  const weights = scores.map((score) => Math.exp(score - largest));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

function weightedSum(weights, vectors) {
  return vectors[0].map((_, i) => vectors.reduce((sum, vector, j) => sum + weights[j] * vector[i], 0));
}

/** `tensors` are `{ data }` by name. */
export function logitsOf(tensors, config, { frequencies, magnitude }, ids) {
  const { num_attention_heads: heads, num_key_value_heads: keyHeads, head_dim: size, hidden_size: hidden } = config;
  const isGptOss = config.model_type === "gpt_oss";
  const data = (name) => tensors[name]?.data;

  function linear(name, x, expert = 0, experts = 1) {
    const [w, bias] = [data(name) ?? data(`${name}.weight`), data(`${name}_bias`) ?? data(`${name}.bias`)];
    const rows = w.length / x.length / experts;
    const rowOf = (row) => dot(x, w.subarray(row * x.length)) + (bias?.[row] ?? 0);
    return Array.from({ length: rows }, (_, row) => rowOf(expert * rows + row));
  }

  function norm(name, x) {
    const weights = data(`${name}.weight`);
    const rms = Math.sqrt(dot(x, x) / x.length + config.rms_norm_eps);
    return weights ? x.map((value, i) => (value / rms) * weights[i]) : x;
  }

  const turn = (head, position) =>
    head.map((value, i) => {
      const angle = position * frequencies[i % (size / 2)];
      const partner = i < size / 2 ? -head[i + size / 2] : head[i - size / 2];
      return magnitude * (value * Math.cos(angle) + partner * Math.sin(angle));
    });

  function attention(name, x, past, window) {
    const headsOf = (kind) => cut(linear(`${name}.${kind}_proj`, x), size);
    const turned = (kind) => headsOf(kind).map((head) => turn(norm(`${name}.${kind}_norm`, head), past.length));
    const queries = turned("q");
    past.push({ keys: turned("k"), values: headsOf("v") });
    const seen = past.slice(-window);
    const found = queries.flatMap((query, head) => {
      const shared = Math.floor(head / (heads / keyHeads));
      const scores = seen.map(({ keys }) => dot(query, keys[shared]) / Math.sqrt(size));
      const weights = softmax([...scores, data(`${name}.sinks`)?.[head] ?? -Infinity]);
      return weightedSum(
        weights,
        seen.map(({ values }) => values[shared]),
      );
    });
    return linear(`${name}.o_proj`, found);
  }

  function gated(name, x) {
    const ups = linear(`${name}.up_proj`, x);
    return linear(
      `${name}.down_proj`,
      linear(`${name}.gate_proj`, x).map((gate, i) => gate * sigmoid(gate) * ups[i]),
    );
  }

  function clampedExpert(name, x, expert, experts) {
    const inner = cut(linear(`${name}.gate_up_proj`, x, expert, experts), 2).map(([even, odd]) => {
      const gate = Math.min(even, 7);
      return gate * sigmoid(1.702 * gate) * (Math.max(-7, Math.min(odd, 7)) + 1);
    });
    return linear(`${name}.down_proj`, inner, expert, experts);
  }

  function mlp(name, x) {
    if (!config.num_local_experts) return gated(name, x);
    const scores = linear(`${name}.${isGptOss ? "router" : "gate"}`, x);
    const chosen = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, config.num_experts_per_tok);
    const pick = (values) => chosen.map((expert) => values[expert]);
    const results = chosen.map((expert) =>
      isGptOss ? clampedExpert(`${name}.experts`, x, expert, scores.length) : gated(`${name}.experts.${expert}`, x),
    );
    return weightedSum(isGptOss || config.norm_topk_prob ? softmax(pick(scores)) : pick(softmax(scores)), results);
  }

  const pasts = Array.from({ length: config.num_hidden_layers }, () => []);
  return ids.flatMap((id) => {
    let x = [...data("model.embed_tokens.weight").subarray(id * hidden, (id + 1) * hidden)];
    for (const [layer, past] of pasts.entries()) {
      const name = `model.layers.${layer}`;
      const window = isGptOss && layer % 2 === 0 ? config.sliding_window : Infinity;
      x = weightedSum([1, 1], [x, attention(`${name}.self_attn`, norm(`${name}.input_layernorm`, x), past, window)]);
      x = weightedSum([1, 1], [x, mlp(`${name}.mlp`, norm(`${name}.post_attention_layernorm`, x))]);
    }
    return linear(tensors["lm_head.weight"] ? "lm_head" : "model.embed_tokens", norm("model.norm", x));
  });
}
