// An export's format and codec.

import { field, fill, options, select } from './dom.js'

// The first codec is the format's default.
const FORMATS = [
  {
    format: 'parquet',
    label: 'Parquet',
    extension: 'parquet',
    codecs: ['snappy', 'zstd', 'gzip', 'lz4', 'brotli', 'none'],
  },
  { format: 'csv', label: 'CSV', extension: 'csv', codecs: ['none'] },
  { format: 'jsonl', label: 'JSON Lines', extension: 'jsonl', codecs: ['none'] },
  { format: 'arrow', label: 'Arrow', extension: 'arrows', codecs: ['none', 'zstd', 'lz4'] },
]

export function fileOptions() {
  const format = select(FORMATS.map(({ format, label }) => [format, label]))
  const codec = select([])
  const chosen = () => FORMATS[format.selectedIndex]
  const offerCodecs = () => {
    fill(codec, ...options(chosen().codecs.map((name, at) => [at ? name : '', name])))
    codec.disabled = codec.length === 1
  }
  format.oninput = offerCodecs
  offerCodecs()
  return {
    fields: [field('Format', format), field('Codec', codec)],
    extension: () => chosen().extension,
    options: () => ({ format: format.selectedIndex ? format.value : '', compression: codec.value }),
  }
}
