"use strict";
// The names in `game` are a user's own text. They reach the page only as text nodes.
const find = (id) => document.getElementById(id);
const game = JSON.parse(find("game").textContent);
const answers = game.answers && Uint8Array.from(atob(game.answers), (x) => x.charCodeAt(0));
const played = { listener: [], speaker: [] };
let role = "listener";
let waiting = [];
let round;

const range = (count) => Array.from({ length: count }, (_, index) => index);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shuffled(values) {
  const lots = values.map((value) => [Math.random(), value]);
  return lots.sort((a, b) => a[0] - b[0]).map(([, value]) => value);
}

// The lines of text that name a meaning.
function words(meaning) {
  if (!meaning) return ["a picture"];
  if (!game.values.length) return [`object ${meaning[0]}`];
  if (game.hasItems) return game.attributes.filter((_, index) => meaning[index]);
  return meaning.map((value, index) => `${game.attributes[index]}: ${game.values[index][value]}`);
}

function showItem({ meaning, picture }) {
  const content = picture
    ? [element("img", { src: `data:image/png;base64,${picture}`, alt: words(meaning).join(", ") })]
    : words(meaning).map((line) => element("span", {}, line));
  return element("div", { className: "item" }, ...content);
}

// Where lengths vary, symbol 0 ends a message.
function withoutEnd(message) {
  return game.ends && message.includes(0) ? message.slice(0, message.indexOf(0)) : message;
}

function showMessage(message) {
  const chips = withoutEnd(message).map((symbol) => {
    const chip = element("span", { className: "symbol" }, `${symbol} `);
    chip.style.background = `hsl(${(symbol * 137.5) % 360} 75% 85%)`;
    return chip;
  });
  return element("span", { className: "message" }, ...(chips.length ? chips : ["(nothing)"]));
}

function field(label, options) {
  const choices = options.map((text, value) => element("option", { value }, text));
  return element("label", {}, element("span", {}, label), element("select", {}, ...choices));
}

// The table has two bytes for each message, round and slot. It may have one round for all.
function partnersAnswer(message) {
  const [, rounds, slots] = game.answerShape;
  const number = message.reduce((total, symbol) => total * game.vocab + symbol, 0);
  const start = (number * rounds + (round % rounds)) * slots;
  return range(slots).map((slot) => answers[2 * (start + slot)] + 256 * answers[2 * (start + slot) + 1]);
}

function itemOf(answer) {
  return game.candidates ? game.items[game.candidates[round][answer[0]]] : { meaning: answer };
}

function showCandidates() {
  const numbers = game.candidates ? game.candidates[round] : [];
  const places = shuffled(range(numbers.length).filter((place) => numbers[place] !== null));
  const buttons = places.map((place) => {
    const onclick = () => finish(game.messages[round], [place]);
    const properties = { value: place, disabled: role === "speaker", onclick };
    return element("button", properties, showItem(itemOf([place])));
  });
  const arePictures = places.some((place) => itemOf([place]).picture);
  find("candidates").style.setProperty("--least", arePictures ? "4.5rem" : "8.5rem");
  find("candidates").replaceChildren(...buttons);
  find("candidates").hidden = role === "speaker"; // The trained speaker never saw them either.
}

function start() {
  if (!waiting.length) waiting = shuffled(range(game.shown.length));
  round = waiting.pop();
  let fields = [];
  if (role === "speaker") {
    const symbols = range(game.vocab).map((x) => (game.ends && !x ? "end" : `${x}`));
    fields = range(game.length).map((place) => field(`Symbol ${place + 1}`, symbols));
    find("task").textContent = "Tell the listener about this object.";
    find("prompt").replaceChildren(showItem(game.items[game.shown[round]]));
  } else {
    if (!game.candidates) fields = game.attributes.map((name, x) => field(name, game.values[x]));
    find("task").textContent = "The speaker says this. Which object does it mean?";
    find("prompt").replaceChildren(showMessage(game.messages[round]));
  }
  find("fields").replaceChildren(...fields);
  find("send").textContent = role === "speaker" ? "Send" : "Answer";
  find("form").hidden = !fields.length;
  find("feedback").textContent = "";
  find("next").hidden = true;
  showCandidates();
  showRecord();
}

function finish(message, answer) {
  const truth = game.truth[round];
  const isRight = answer.every((value, slot) => value === truth[slot]);
  const target = game.items[game.shown[round]];
  played[role].push({ target, message, understood: itemOf(answer), isRight });
  for (const button of find("candidates").children) {
    button.disabled = true;
    if (+button.value === truth[0]) button.className = "right";
    else if (+button.value === answer[0]) button.className = "wrong";
  }
  const names = (item) => (item.picture ? "" : ` ${words(item.meaning).join(", ")}`);
  const mistake = role === "speaker" ? "The listener took it for" : "It was";
  const other = names(itemOf(role === "speaker" ? answer : truth));
  const marked = ` the picture in the ${role === "speaker" ? "dashed" : "solid green"} frame`;
  find("feedback").textContent = isRight ? "Right." : `Wrong. ${mistake}${other || marked}.`;
  if (role === "speaker") find("prompt").append("You said ", showMessage(message));
  find("candidates").hidden = false;
  find("form").hidden = true;
  find("next").hidden = false;
  find("next").focus();
  showRecord();
}

function showRecord() {
  const rounds = played[role];
  const right = rounds.filter((x) => x.isRight).length;
  find("score").textContent = `Score: ${right} of ${rounds.length}`;
  find("save").disabled = !rounds.length;
  const rows = rounds.map(({ target, message, understood, isRight }) => {
    const cells = [[showItem(target)], [showMessage(message)]];
    cells.push(isRight ? ["Right"] : ["Wrong:", showItem(understood)]);
    return element("tr", {}, ...cells.map((content) => element("td", {}, ...content)));
  });
  find("history").replaceChildren(...rows.reverse());
}

// Every cell is numbers, so a spreadsheet finds nothing in it to run.
function save() {
  const cell = (numbers) => (numbers ? `"[${numbers.join(", ")}]"` : "");
  const lines = played[role].map(({ target, message, understood, isRight }, index) => {
    const said = [target.meaning, withoutEnd(message), understood.meaning].map(cell);
    return [index + 1, ...said, +isRight].join(",");
  });
  const text = ["round,meaning,message,answer,right", ...lines, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: `rounds_as_${role}.csv` }).click();
}

find("form").onsubmit = (event) => {
  event.preventDefault();
  const chosen = [...find("fields").querySelectorAll("select")].map((x) => +x.value);
  if (role === "speaker") finish(chosen, partnersAnswer(chosen));
  else finish(game.messages[round], chosen);
};
find("next").onclick = () => {
  start();
  find("task").focus();
};
find("save").onclick = save;
for (const input of document.getElementsByName("role")) {
  input.checked = input.value === role; // A browser may remember the choice of the last visit.
  input.disabled = input.value === "speaker" && !answers;
  input.onchange = () => {
    role = input.value;
    start();
  };
}
if (!answers) {
  find("too-large").hidden = false;
  find("too-large").textContent =
    `You cannot be the speaker here. There are ${game.vocab}^${game.length} possible messages, and ` +
    `a page holds the listener's answers to at most ${game.mostMessages.toLocaleString("en")}.`;
}
start();
