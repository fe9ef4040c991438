// Places a job's steps on a grid: a rank along the flow, and a lane across it.

/** @typedef {{step: Step, rank: number, lane: number, inputs: Place[], outputs: Place[]}} Place */

/** @param {Step[]} steps */
export function layOut(steps) {
  /** @type {Map<string, Place>} */
  const places = new Map(steps.map((step) => [step.step, { step, rank: 0, lane: -1, inputs: [], outputs: [] }]));
  for (const place of places.values()) {
    place.inputs = (place.step.inputs ?? []).flatMap((name) => places.get(name) ?? []);
    for (const input of place.inputs) input.outputs.push(place);
  }

  const ordered = inFlowOrder([...places.values()]);
  for (const place of ordered) place.rank = Math.max(0, ...place.inputs.map((input) => input.rank + 1));
  // The shorter side of a join or union moves up to it.
  for (const place of ordered.toReversed()) {
    if (place.outputs.length) place.rank = Math.min(...place.outputs.map((output) => output.rank)) - 1;
  }

  /** The ranks that are taken in each lane. @type {{from: number, to: number}[][]} */
  const lanes = [];
  for (const head of ordered) {
    if (head.lane >= 0) continue;
    const chain = chainFrom(head), tail = chain[chain.length - 1], [input] = head.inputs;
    // The edges into and out of a chain run in its lane too.
    const from = input ? input.rank + 1 : head.rank, to = Math.max(tail.rank, ...chain.flatMap((place) => place.outputs.map((output) => output.rank - 1)));
    let lane = input ? input.lane + 1 : 0;
    while (lanes[lane]?.some((taken) => taken.from <= to && from <= taken.to)) lane++;
    (lanes[lane] ??= []).push({ from, to });
    for (const place of chain) place.lane = lane;
  }
  return { places: ordered, lanes: lanes.length, ranks: Math.max(0, ...ordered.map((place) => place.rank)) + 1 };
}

/** The steps that stay in one lane: each is the first whose first input is the one before. @param {Place} head @returns {Place[]} */
function chainFrom(head) {
  const next = head.outputs.find((output) => output.inputs[0] === head);
  return next ? [head, ...chainFrom(next)] : [head];
}

/** Puts each step after those that feed it. @param {Place[]} places */
function inFlowOrder(places) {
  /** @type {Set<Place>} */
  const ordered = new Set();
  /** @param {Place} place */
  function visit(place) {
    if (ordered.has(place)) return;
    place.inputs.forEach(visit);
    ordered.add(place);
  }
  places.forEach(visit);
  return [...ordered];
}
