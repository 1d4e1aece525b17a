// How well a model predicts a text, and how far its predictions are from those of a reference.

export interface Quality {
  readonly perplexity: number;
  /** From the reference's distribution, in nats for each token. */
  readonly klDivergence: number;
  /** The share of positions at which both find the same token likeliest. */
  readonly topAgreement: number;
}

/** What a model made of one window of the text. */
export interface Prediction {
  /** `[tokens, vocabulary]`, for all but the window's last token. */
  readonly logits: Float32Array;
  readonly targets: readonly number[];
}

function summarize(logits: Float32Array): { best: number; logTotal: number } {
  let best = 0;
  for (let id = 1; id < logits.length; id++) if (logits[id] > logits[best]) best = id;
  const largest = logits[best];
  let total = 0;
  for (let id = 0; id < logits.length; id++) total += Math.exp(logits[id] - largest);
  return { best, logTotal: largest + Math.log(total) };
}

export class QualityMeter {
  #tokens = 0;
  #surprise = 0;
  #divergence = 0;
  #agreements = 0;

  add({ logits, targets }: Prediction, reference: Prediction): void {
    const vocabulary = logits.length / targets.length;
    for (const [position, target] of targets.entries()) {
      const rows = [logits, reference.logits].map((all) =>
        all.subarray(position * vocabulary, (position + 1) * vocabulary),
      );
      const [row, referenceRow] = rows;
      const [ours, theirs] = rows.map(summarize);
      let divergence = 0;
      for (let id = 0; id < vocabulary; id++) {
        const logShare = referenceRow[id] - theirs.logTotal;
        divergence += Math.exp(logShare) * (logShare - (row[id] - ours.logTotal));
      }
      this.#tokens++;
      this.#surprise += ours.logTotal - row[target];
      this.#divergence += divergence;
      this.#agreements += Number(ours.best === theirs.best);
    }
  }

  get quality(): Quality {
    return {
      perplexity: Math.exp(this.#surprise / this.#tokens),
      klDivergence: this.#divergence / this.#tokens,
      topAgreement: this.#agreements / this.#tokens,
    };
  }
}
