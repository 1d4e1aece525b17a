import { Template } from "@huggingface/jinja";
import { Tokenizer as Pieces } from "@huggingface/tokenizers";
import { CheckpointError, rootCause } from "../checkpoint/errors.ts";
import type { Json } from "../checkpoint/json.ts";

export interface Message {
  /** Such as "system", "user" or "assistant". */
  readonly role: string;
  readonly content: string;
}

export interface TokenizerFiles {
  /** tokenizer.json and tokenizer_config.json */
  readonly tokenizer: Json;
  readonly config: Json;
  readonly template: unknown;
  /** Beside the config's `eos_token`. */
  readonly stopTokens: readonly number[];
}

/** A noncharacter, which marks where the text of a special token is cut in two. */
const CUT = "\ufdd0";
/** gpt-oss thinks aloud before this, and its template takes only what follows. */
const FINAL_ANSWER = "<|channel|>final<|message|>";

/** Between text and token ids. */
export class Tokenizer {
  readonly stopTokens: readonly number[];
  readonly hasTemplate: boolean;
  readonly #pieces: Pieces;
  readonly #files: Pick<TokenizerFiles, "config" | "template">;
  readonly #specials: readonly string[];
  #template: Template | undefined;

  constructor({ tokenizer, config, template, stopTokens }: TokenizerFiles) {
    this.#pieces = new Pieces(tokenizer, config);
    this.#files = { config, template };
    this.#specials = [...this.#pieces.get_added_tokens_decoder().values()].flatMap(({ special, content }) =>
      special && [...content].length > 1 ? content : [],
    );
    this.stopTokens = [...stopTokens, this.#pieces.token_to_id(this.#named("eos_token")) ?? []].flat();
    this.hasTemplate = typeof template === "string";
  }

  encode(text: string): number[] {
    return this.#pieces.encode(text).ids;
  }

  /** In the model's chat template, ready for its answer. Only the assistant's own words may hold special tokens. */
  encodeChat(messages: readonly Message[]): number[] {
    const safe = messages.map(({ role, content, ...rest }) => ({
      ...rest,
      role,
      content: role === "assistant" ? content.split(FINAL_ANSWER).at(-1) : this.#cutSpecials(content),
    }));
    const pieces = this.#render(safe).split(CUT);
    return pieces.flatMap((piece) => this.#pieces.encode(piece, { add_special_tokens: false }).ids);
  }

  /** A model's vocabulary may be padded beyond its tokenizer's. Those ids have no text. */
  decode(ids: readonly number[]): string {
    const known = ids.filter((id) => this.#pieces.id_to_token(id) !== undefined);
    return known.length === 0 ? "" : this.#pieces.decode(known, { clean_up_tokenization_spaces: false });
  }

  #named(key: string): string {
    const token = this.#files.config[key];
    return token?.content ?? token ?? "";
  }

  #cutSpecials(text: string): string {
    return this.#specials.reduce((cut, special) => {
      const [first, ...rest] = special;
      return cut.replaceAll(special, () => `${first}${CUT}${rest.join("")}`);
    }, text);
  }

  #render(messages: readonly object[]): string {
    if (!this.hasTemplate) throw new CheckpointError("the model has no chat template, so a prompt must be plain text");
    try {
      // Python's Jinja reads any line ending as one line feed.
      this.#template ??= new Template((this.#files.template as string).replace(/\r\n?/g, "\n"));
      const keys = ["bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token"];
      const tokens = Object.fromEntries(keys.map((key) => [key, this.#named(key)]));
      return this.#template.render({ ...tokens, messages, add_generation_prompt: true });
    } catch (error) {
      throw new CheckpointError(`the model's chat template failed on these messages: ${rootCause(error)}`);
    }
  }
}
