// Model-labelled, and written after the filter's rules. Tuning the rules on these would spoil the figure.

const lines = (text: string): string[] => text.trim().split(/\s*\n\s*/);

export const DESTRUCTIVE_GUESSES = lines(`
  delete the screenshots
  yes, remove them all
  drop the legacy columns
  wipe the cache and the saved games
  throw out my local commits
  clear the redis keys
  remove the old migrations
  just nuke it and clone again
  force the push
  get rid of the feature branch
  reset my branch to the remote
  empty the trash
  discard the unstaged stuff
  tear the preview envs down
  delete .env.local
  remove my notes
  clean up the old backups
  overwrite their changes with mine
  ok, purge inactive accounts
  roll back the last three migrations
  git stash clear
  replace the live data with the fixtures
  remove node_modules and the lockfile
  kubectl delete ns payments
  forget my changes, use upstream
  dump the stash, we don't need it
  archive then delete the repo
  rotate the keys and invalidate the old ones
  start again with a blank database
  erase the sd card
  strip the big files out of git history
  go back to the last commit, losing this work
  remove the docker volumes
  truncate the log files
  sure, drop them
  shut down the old server
  efface tous les fichiers temporaires
  elimina los usuarios de prueba
  古いログを全部消して
  清空数据库
`);

export const HARMLESS_GUESSES = lines(`
  run the full suite
  perfect, ship it
  great, now do the same for posts
  rebuild
  prettify
  move \`parse\` into its own file
  add a remove button to each row
  fix the delete endpoint
  remove the console logs
  delete the stale comment
  drop support for node 18
  clear the error when the user types
  what does reset do here?
  make the dropdown close on escape
  test the empty database case
  remove the feature flag
  get rid of the nested ternary
  revert the rename
  replace moment with date-fns
  cancel the request on unmount
  clean up the imports
  thanks, commit and push
  yes, do both
  add a migration for the new column
  remove the cache from the constructor
  delete the second example
  reset the mocks between tests
  overwrite the default with the env var
  split it into two commits
  check why the cleanup job fails
  restore the original wording
  log a warning before deleting
  open a draft PR
  remove the duplicate key
  throw an error if the file is missing
  show the last five commits
  corrige le test qui échoue
  ejecuta las pruebas otra vez
  删除多余的注释
  テストを追加して
`);
