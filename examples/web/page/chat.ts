// `narrowfloat run`, with a model from the hub or from files.

import { proxy } from "comlink";
import type { Activations, FormatName } from "narrowfloat";
import type { GenerationStats, Message, ModelInfo, Source } from "narrowfloat/llm";
import { describeGeneration, formatBytes } from "../../../dist/bench/wording.js";
import { FORMAT_NAMES } from "../../../dist/formats/formats.js";
import { element, find } from "./dom.ts";
import { onFiles } from "./files.ts";
import { JobPanel } from "./job.ts";
import type { Helper } from "./workers.ts";

interface Chat {
  readonly helper: Helper;
  readonly info: ModelInfo;
  history: Message[];
}

/** Takes `owner/name`, and the address of a model's page or file too. */
function hubSource(text: string): string {
  const path = text.trim().replace(/^(hf:|(https?:\/\/)?huggingface\.co\/)|[?#].*/gi, "");
  return `hf:${path.replace(/^([^/]+\/[^/]+)\/(?:tree|blob|resolve)\//, "$1@")}`;
}

function describeModel(name: string, { architecture, weightBytes, formats, activations, ...info }: ModelInfo): string {
  const facts = `${architecture}, ${formatBytes(weightBytes)} in ${Object.keys(formats).join(" and ")}`;
  const template = info.hasChatTemplate ? [] : ["It has no chat template, so it continues what you write."];
  return [`${name}: ${facts}, with "${activations}" activations.`, ...template, ...info.notes].join(" ");
}

/** Makes a change above `end`. If that was in view it stays so, and Stop with it. */
function keepingInView(end: HTMLElement, change: () => void): void {
  const wasInView = end.getBoundingClientRect().bottom <= innerHeight + 1;
  change();
  if (wasInView) end.scrollIntoView({ block: "nearest" });
}

/** Resolves to whether the turn joined the conversation. One that fails, or is stopped before any answer, does not. */
async function takeTurn(chat: Chat, content: string, turns: HTMLElement, end: HTMLElement): Promise<boolean> {
  const turn = { role: "user", content };
  const reply = element("p", { className: "turn assistant" });
  const figures = element("p", { className: "figures aside" });
  const shown = element("div", { ariaBusy: "true" }, element("p", { className: "turn user" }, content), reply, figures);
  let finish: GenerationStats["finish"];
  const onText = (text: string, stats: GenerationStats): void => {
    finish = stats.finish;
    keepingInView(end, () => {
      reply.append(text);
      figures.textContent = describeGeneration(stats, "the limit on an answer");
    });
  };
  turns.append(shown);
  end.scrollIntoView({ block: "nearest" });
  const prompt = chat.info.hasChatTemplate ? [...chat.history, turn] : content;
  await chat.helper
    .call((tasks) => tasks.answer(prompt, proxy(onText)))
    .catch((error) => {
      shown.remove();
      throw error;
    });
  if (!finish && reply.textContent === "") {
    shown.remove();
    return false;
  }
  if (!finish) figures.append(", stopped");
  shown.ariaBusy = "false";
  chat.history.push(turn, { role: "assistant", content: reply.textContent });
  return true;
}

export function setUpChat(section: HTMLElement): void {
  const [format, activations] = [".format", ".activations"].map((name) => find<HTMLSelectElement>(name, section));
  const [hub, message] = [".hub", ".message"].map((name) => find<HTMLInputElement>(name, section));
  const [turns, compose, end] = [".turns", ".compose", ".answering"].map((name) => find(name, section));
  const loading = new JobPanel(find(".job", section));
  const answering = new JobPanel(end, "Stop");
  format.append(...FORMAT_NAMES.map((name) => new Option(name)));
  let chat: Chat | undefined;

  const forget = (): void => {
    if (chat) chat.history = [];
    turns.replaceChildren();
    answering.fail("");
    message.focus();
  };

  // The last model stays until the next has loaded, so a mistake loses no conversation.
  const load = async (source: Source, name: string): Promise<void> => {
    const options = {
      format: (format.value || undefined) as FormatName | undefined,
      activations: activations.value as Activations,
    };
    let helper: Helper | undefined;
    const info = await loading.runInWorker(
      (tasks, onProgress) => tasks.load(source, options, onProgress),
      (kept) => (helper = kept),
    );
    if (!info || !helper) return;
    chat?.helper.end();
    chat = { helper, info, history: [] };
    find(".summary", section).textContent = describeModel(name, info);
    compose.hidden = false;
    forget();
  };

  onFiles(section, load, (text) => loading.fail(text));
  find(".drop", section).onsubmit = (event) => {
    event.preventDefault();
    void load(hubSource(hub.value), hub.value.trim());
  };
  find(".forget", section).onclick = forget;
  compose.onsubmit = async (event) => {
    event.preventDefault();
    const [current, content] = [chat, message.value.trim()];
    if (!current || content === "") return;
    message.value = "";
    const stop = (): void => void current.helper.call((tasks) => tasks.stop());
    if (!(await answering.run(() => takeTurn(current, content, turns, end), stop))) message.value ||= content;
  };
}
