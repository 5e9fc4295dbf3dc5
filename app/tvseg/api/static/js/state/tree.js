// A region hierarchy in the server's format `tree`. Its cuts equal the server's, labels included.

import { clamp } from "../numbers.js";
import { Leaves } from "./leaves.js";
import { Regions } from "./regions.js";

const FORMAT_VERSION = 1;

export class Tree {
  /** Reuses the leaves of `previousTree` if they are identical, to avoid decoding them again. */
  static async fromJson(body, image, previousTree) {
    if (body.version !== FORMAT_VERSION) {
      throw new Error(`This page cannot read tree version ${body.version}. Reload it.`);
    }
    const leavesPng = body.leaves_png;
    const leaves =
      previousTree?.leavesPng === leavesPng && previousTree.leaves.image === image
        ? previousTree.leaves
        : await Leaves.fromPng(decodeBase64(leavesPng), body.leaf_count, image);
    return Object.assign(new Tree(), { leavesPng, leaves, merges: body.merges });
  }

  /** Returns `count` regions, or the nearest count that the hierarchy contains. */
  cut(count) {
    const parents = Int32Array.from({ length: this.leaves.count + 1 }, (_, leaf) => leaf);
    const findRoot = (leaf) => {
      while (parents[leaf] !== leaf) leaf = parents[leaf] = parents[parents[leaf]];
      return leaf;
    };
    const mergeCount = clamp(this.leaves.count - count, 0, this.merges.length);
    for (let index = 0; index < mergeCount; index++) {
      const [first, second] = this.merges[index].map(findRoot);
      parents[Math.max(first, second)] = Math.min(first, second);
    }
    // Regions are labelled in the order of their lowest leaf labels.
    const lookupTable = new Int32Array(parents.length);
    let regionCount = 0;
    for (let leaf = 1; leaf < lookupTable.length; leaf++) {
      lookupTable[leaf] = parents[leaf] === leaf ? ++regionCount : lookupTable[parents[leaf]];
    }
    return new Regions(this.leaves, lookupTable, regionCount);
  }
}

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Blob([bytes]);
}
