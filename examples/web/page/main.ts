import { counted } from "../../../dist/core/counted.js";
import { setUpBench } from "./bench.ts";
import { setUpBlock } from "./block.ts";
import { setUpChat } from "./chat.ts";
import { setUpCompare } from "./compare.ts";
import { find } from "./dom.ts";
import { setUpRulers } from "./rulers.ts";
import { Helper } from "./workers.ts";

const helper = new Helper();
setUpRulers(find("#rulers"), helper);
setUpBlock(find("#block"), helper);
setUpCompare(find("#compare"));
setUpBench(find("#bench"));
setUpChat(find("#chat"));

find("#engine").textContent = await helper
  .call((tasks) => tasks.describeEngine())
  .then(
    ({ simd, threads, notes }) => [`Running with ${simd} SIMD on ${counted(threads, "thread")}.`, ...notes].join(" "),
    ({ message }: Error) => `It cannot run here: ${message}`,
  );
