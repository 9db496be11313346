/** DashScope caches only where a request asks for it, by this header and by markers. */
export const DASHSCOPE_CACHE_HEADER = { "X-DashScope-CacheControl": "enable" };

/** How one client writes the marker that asks a provider to cache a request up to a message. */
export interface MarkerAccess<Entry, Marker> {
  /** Undefined for a system message too, whose marker stays where it is. */
  find(entry: Entry): Marker | undefined;
  remove(entry: Entry): Entry;
  /** Undefined if the entry cannot carry a marker. */
  put(entry: Entry, marker: Marker): Entry | undefined;
}

/**
 * Moves the newest marker to `end`, the last entry that a later request will share, as the host would move it.
 * Providers allow only a few markers, so none is added.
 */
export function withMarkerAt<Entry, Marker>(
  end: number,
  entries: readonly Entry[],
  access: MarkerAccess<Entry, Marker>,
): readonly Entry[] {
  const from = entries.findLastIndex((entry) => access.find(entry));
  const source = entries[from];
  const target = entries[end];
  const marker = source && access.find(source);
  if (!source || !target || !marker || from === end) return entries;
  const marked = access.put(target, marker);
  return marked ? entries.with(from, access.remove(source)).with(end, marked) : entries;
}
