const assert = require("node:assert");
const { test } = require("node:test");
const { slug } = require("../src/slug");

test("words are joined with hyphens", () => {
  assert.equal(slug("  Crème brûlée! "), "creme-brulee");
});

test("digits are kept", () => {
  assert.equal(slug("Top 10"), "top-10");
});
