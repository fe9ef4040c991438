// Reads users' records from JSON as they are: JSON.parse would round their numbers and reorder their fields.

/** A number, with the digits that it was written in. */
export class Digits {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** @typedef {null | boolean | string | Digits | Value[] | Fields} Value */

/** An object, with its fields in order. @extends {Map<string, Value>} */
export class Fields extends Map {}

/** @param {string} json valid JSON @returns {Value} */
export function parseExact(json) {
  const token = /[\s,:]*([[\]{}"]|[^\s,:[\]{}"]+)/y;
  /** @returns {Value | undefined} undefined at the end of a list or an object */
  function next() {
    const text = token.exec(json)?.[1];
    switch (text) {
      case undefined:
        throw new SyntaxError("the answer is cut short");
      case "]":
      case "}":
        return undefined;
      case "[": {
        const list = [];
        for (let item; (item = next()) !== undefined; ) list.push(item);
        return list;
      }
      case "{": {
        const fields = new Fields();
        for (let name; (name = next()) !== undefined; ) fields.set(String(name), next() ?? null);
        return fields;
      }
      case '"': {
        let end = token.lastIndex;
        while (end < json.length && json[end] !== '"') end += json[end] === "\\" ? 2 : 1;
        const quoted = json.slice(token.lastIndex - 1, end + 1);
        token.lastIndex = end + 1;
        return JSON.parse(quoted);
      }
      default:
        return /^[-\d]/.test(text) ? new Digits(text) : JSON.parse(text);
    }
  }
  return next() ?? null;
}

/** @param {Value | undefined} value @returns {string} */
export function toJSON(value) {
  if (value instanceof Digits) return value.text;
  if (value instanceof Fields) return `{${[...value].map(([name, field]) => `${JSON.stringify(name)}: ${toJSON(field)}`).join(", ")}}`;
  if (Array.isArray(value)) return `[${value.map(toJSON).join(", ")}]`;
  return JSON.stringify(value ?? null);
}

/** Text as it is, and anything else as JSON. @param {Value | undefined} value */
export const toText = (value) => (typeof value === "string" ? value : toJSON(value));

/** The nearest float, which is good enough to draw. @param {Value | undefined} value */
export const toNumber = (value) => (value instanceof Digits && Number.isFinite(Number(value.text)) ? Number(value.text) : null);

/** The objects in a list. @param {Value | undefined} value */
export const toRecords = (value) => (Array.isArray(value) ? value.filter((item) => item instanceof Fields) : []);
