// About a thousand tokens of mixed English. A language model wrote them for this project, so no benchmark has them.

const PARAGRAPHS = [
  `The ferry left the harbour a little after six, when the sky over the hills was still grey. There were only a few
passengers on board: a teacher going back to the island after the holidays, two brothers with a crate of hens, and an old
man who had made the same crossing every week for forty years. He sat near the engine, where it was warm, and told anyone
who would listen that the wind would turn before noon. Nobody believed him. By eleven the waves were breaking over the
bow, and the captain had slowed the boat to half its usual speed.`,
  `Tides are caused mainly by the pull of the Moon. The water on the side of the Earth that faces the Moon is drawn
towards it, while the water on the far side is left behind, so that most coasts have two high tides a day. The Sun has a
similar effect, but it is less than half as strong. When the Sun and the Moon are in line, at full moon and at new moon,
their effects add up and the tides are at their largest. The shape of the coast matters as well. In a long, narrow bay the
water may rise by more than ten metres, while in an enclosed sea it hardly moves at all.`,
  `To make a simple loaf, mix five hundred grams of flour with two teaspoons of salt and one of dried yeast. Add about
three hundred and fifty millilitres of warm water, and stir until no dry flour is left. Cover the bowl and leave it
overnight in a cool place. In the morning, fold the dough over on itself a few times, shape it into a ball, and let it
rise for another hour. Bake it in a very hot oven for about forty minutes. The bread is done when it sounds hollow if you
tap it on the bottom. Let it cool before you cut it, or the inside will be sticky.`,
  `"Did you find out why the report was late?" the manager asked. "Partly," said her colleague. "The figures from the northern
office came in on Tuesday, but they were in a different currency, and nobody noticed until the totals were checked." She
thought about this for a moment. "So we could have had the same mistake last year, and never known?" He nodded. "I have
started going through the old files. It will take about a week, unless you can spare someone to help me."`,
  `Before the printing press, every book in Europe had to be copied by hand, and a single volume could cost as much as a
small farm. Within fifty years of its invention there were presses in more than two hundred towns. Prices fell, more
people learned to read, and scholars in different countries could for the first time be sure that they were looking at
exactly the same text. Governments soon tried to control what was printed, by granting licences and by keeping lists of
forbidden works, but books were small and easy to carry across a border.`,
  `A binary search finds an item in a sorted list without looking at every entry. It compares the item with the one in
the middle of the list. If they are equal, the search is over. If the item is smaller, it can only be in the first half,
and otherwise it can only be in the second. Each step therefore halves the number of candidates, so a list of a million
entries needs at most twenty comparisons. The idea is simple, but it is easy to get the details wrong: the most common
mistake is a loop that never ends when only two entries are left.`,
  `A train leaves the station at nine o'clock and travels at 80 kilometres an hour. A second train leaves the same station
an hour later, on the same line, at 120 kilometres an hour. When the second train sets off, the first is 80 kilometres
ahead. The gap closes by 40 kilometres every hour, so it takes two hours to disappear. The second train catches up at
twelve o'clock, 240 kilometres from the station.`,
  `Bees that have found a good patch of flowers return to the hive and perform a kind of dance. The direction of the dance
tells the other workers which way to fly, measured from the position of the Sun, and its length tells them how far. A
colony may send out thousands of foragers on a summer day, and yet no single bee is in charge. Good sources are
advertised for longer than poor ones, so more and more workers are drawn to them, and when the flowers fade the dancing
simply stops.`,
  `Dear customer, thank you for your letter of the third of March. I am sorry to hear that the table arrived with a
damaged leg. We will of course send a replacement at no charge, and our driver will collect the broken one at the same
time. Please let us know which day next week would suit you best. If you would rather have your money back, just say so,
and we will return the full amount within five working days.`,
];

export const SAMPLE_TEXT: string = PARAGRAPHS.map((paragraph) => paragraph.replaceAll("\n", " ")).join("\n\n");
