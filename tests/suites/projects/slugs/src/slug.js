const { withoutAccents } = require("accents");

exports.slug = (title) => (withoutAccents(title).toLowerCase().match(/[a-z0-9]+/g) ?? []).join("-");
