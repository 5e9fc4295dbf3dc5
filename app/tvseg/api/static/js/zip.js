// Writes a ZIP archive without compression, for files that are already compressed.

const LOCAL_HEADER = 0x04034b50;
const DIRECTORY_HEADER = 0x02014b50;
const END_OF_DIRECTORY = 0x06054b50;
const VERSION = 10;
const DOS_EPOCH_DATE = 0x21;

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** `files` maps ASCII names to Blobs. Resolves to a Blob. */
export async function createZip(files) {
  const [entries, directory] = [[], []];
  let offset = 0;
  for (const [name, blob] of Object.entries(files)) {
    const crc = computeCrc32(new Uint8Array(await blob.arrayBuffer()));
    const sharedFields = [
      encode16(VERSION, 0, 0, 0, DOS_EPOCH_DATE),
      encode32(crc, blob.size, blob.size),
      encode16(name.length, 0),
    ];
    const entry = new Blob([encode32(LOCAL_HEADER), ...sharedFields, name, blob]);
    entries.push(entry);
    directory.push(encode32(DIRECTORY_HEADER), encode16(VERSION), ...sharedFields);
    directory.push(encode16(0, 0, 0), encode32(0, offset), name);
    offset += entry.size;
  }
  const end = [
    encode32(END_OF_DIRECTORY),
    encode16(0, 0, entries.length, entries.length),
    encode32(new Blob(directory).size, offset),
    encode16(0),
  ];
  return new Blob([...entries, ...directory, ...end], { type: "application/zip" });
}

// Typed arrays are little-endian on every platform that runs a browser, as ZIP requires.
const encode16 = (...values) => Uint16Array.from(values);
const encode32 = (...values) => Uint32Array.from(values);

function computeCrc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ byte) & 255];
  return ~crc >>> 0;
}
