/** Far more than written code needs, and far less than the stack allows. */
const MAX_DEPTH = 100;

/**
 * Works each answer out once, which keeps the rule's time in step with the file's size. A question
 * that leads back to itself, or too deep, gets `fallback`.
 */
export function remember<Key, Answer>(
  fallback: Answer,
  work: (key: Key) => Answer,
): (key: Key) => Answer {
  const answers = new Map<Key, Answer>();
  let depth = 0;
  return (key) => {
    if (answers.has(key)) return answers.get(key) as Answer;
    if (depth === MAX_DEPTH) return fallback;
    answers.set(key, fallback);
    depth++;
    const answer = work(key);
    depth--;
    answers.set(key, answer);
    return answer;
  };
}
