// The images in tool results. Each is fetched when it is first drawn. A report has none to fetch.

import { h } from "./dom.js";
import { currentPlace } from "./place.js";

let imageSource = null;

export function readImagesFrom(source) {
  imageSource = source;
}

export function picture({ id, width, height }) {
  const after = async (element) => {
    if (element.isAskedFor) return;
    element.isAskedFor = true;
    try {
      const { media_type, data } = await imageSource.image(currentPlace().job, id);
      element.src = `data:${media_type};base64,${data}`;
    } catch {
      element.isAskedFor = false;
    }
  };
  return imageSource && h("img.picture", { key: id, width, height, alt: "The image that the tool returned", after });
}
