// The reader's options, in the page's words.

const LABELS = {
  log_weight_column: "Log-weight column",
  drop_missing: "Drop missing rows",
  keep_summaries: "Keep summary rows",
  decimal: "Decimal mark",
};
const SETTINGS = {
  "negate=true": "Negated",
  "weight_column=": "Equal weights",
  "log_weight_column=": "Equal weights",
  "drop_missing=true": "Drop missing rows",
  "keep_summaries=true": "Keep summary rows",
  "header=true": "The first line is a header",
  "header=false": "The first line is a sample",
  "format=list": "Every number is a sample",
  "decimal=point": "Decimal point",
  "decimal=comma": "Decimal comma",
};

export const optionLabel = (option) => LABELS[option] ?? option[0].toUpperCase() + option.slice(1).replaceAll("_", " ");

/** For a button that sets it, and for the heading once it is set. */
export const settingLabel = (option, value) => SETTINGS[`${option}=${value}`] ?? `${optionLabel(option)}: ${value}`;
