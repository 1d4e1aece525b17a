"""Prints, as JSON, the ids of a chat prompt and transformers' greedy tokens after it, in binary32."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, question, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
inputs = tokenizer.apply_chat_template(
    [{"role": "user", "content": question}], add_generation_prompt=True, return_dict=True, return_tensors="pt"
)
prompt = inputs["input_ids"][0].tolist()
output = model.generate(**inputs, do_sample=False, max_new_tokens=count)[0].tolist()
print(json.dumps({"prompt": prompt, "tokens": output[len(prompt) :]}))
