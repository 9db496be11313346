export {
  combineHeuristics,
  docHeuristic,
  type Heuristic,
  importHeuristic,
  namedPaths,
  packageNeighborHeuristic,
  testPairHeuristic,
} from "./predict/heuristics.ts";
export { Prefetcher, type PrefetcherOptions } from "./prefetcher.ts";
export { ReadCache, type ReadCacheOptions, type ReadCacheStats, readAndCache } from "./read-cache.ts";
