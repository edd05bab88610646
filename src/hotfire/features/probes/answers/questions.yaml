# The prompts of the `answers` check. They are short, so that a small context holds them, and open, so that the
# answer depends on all of the prompt. A list is a chat, by turns from the user; `system` comes before it. Text is a completion.

# Asked alone, and again at once.
alone:
  rain: [Explain why it rains more in the mountains than on the plain.]
  function: [Write a Python function that returns the longest word in a list.]
  sum: ["A box holds 17 pens. How many are in 6 boxes, less 9?"]
  german: [Beschreibe kurz einen Spaziergang über den Markt.]
  chinese: [请介绍一下长江的地理特点。]
  pirate: {system: You are a pirate who loves tea., turns: [What did you do this morning?]}
  dog: [My dog is called Biscuit., What a good name!, "Thanks. What is he called, and what may he eat?"]
  letter: [Write a polite note asking a neighbour to water my plants.]
  lighthouse: The old lighthouse keeper opened his diary and wrote that the
  query: "-- Orders of each customer in the last year\nSELECT"
  list: "Things to pack for a week in the snow:\n1. Warm boots\n2."
  russian: Вчера вечером мы долго гуляли по

# Asked among the cell's number of streams. The first six are asked again afterwards.
crowd:
  bread: [List the steps for baking a simple loaf of bread.]
  shell: [How do I find the ten largest files in a folder on Linux?]
  teacher: {system: Answer as a patient teacher of history., turns: [Why did people build castles?]}
  train: The night train to the coast was late again, and so the passengers
  loop: "def count_vowels(text):\n    total = 0\n    for"
  french: [Quelle est la différence entre une rivière et un fleuve ?]
  japanese: [日本の秋について教えてください。]
  trip: [I am going to Lisbon in May., That is a fine time to go., What should I see there first?]
  compare: [Compare cats and goldfish as pets for a small flat.]
  arabic: [ما هي فوائد القراءة؟]
  cells: In biology, the main difference between plant and animal cells is
  json: '{"title": "A Short History of Maps", "pages": 312, "summary": "'

# Asked behind a prompt of the cell's length, which begins with the first sentence and ends with the second.
long:
  code: [The secret word is walnut., "What is the secret word, and what happens in the story?"]
  owner: [Martha owns the blue boat., Who owns the blue boat? Tell me about her.]
  summary: [Read this story., Sum up the story in your own words.]
  year: [It was the year 1843., In which year was all this? Explain.]
  sequel: [This is the first chapter., "The second chapter begins like this:"]
  title: [A tale from Norway follows., "Suggest a title for the tale, and say why."]

# Answered at length. Half of them leave a model little choice, so that healthy versions agree for long.
lengthy:
  count: "The numbers from 1 to 200:\n1, 2, 3, 4, 5, 6, 7, 8,"
  table: ["Write out the 3 times table from 3 x 1 to 3 x 50, one line each."]
  voyage: [Write a long story about a girl who sails around the world.]
  stack: "# A stack, with push, pop, peek, size, clear and tests for each\nclass Stack:\n    def"

embeddings:
  - the quick train left the station
  - THE QUICK TRAIN LEFT THE STATION
  - A Garden Full Of Roses
  - café crème à côté de l'hôtel
  - Ünïcödé Straße São Paulo
  - 今天的天气很好
  - "def add(a, b): return a + b"
  - "12,345.67"
  - How do I renew a passport that has expired?
  - Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.
  - Вчера вечером мы долго гуляли по набережной.
  - "a"

# Each query with documents that fit it more and less well.
rankings:
  How long should I boil an egg?:
    - Hens lay fewer eggs in winter.
    - Boil an egg for six minutes if you like it soft, and for ten if you like it hard.
    - The night train leaves at ten.
    - Water boils at a lower temperature in the mountains.
    - To fry an egg, first heat a little butter in a pan.
  Which river flows through Vienna?:
    - Vienna is known for its coffee houses.
    - Die Donau fließt durch Wien.
    - A river carries sand down to the sea.
    - The Danube flows through Vienna on its way to the Black Sea.
    - "SELECT name FROM cities ORDER BY size;"
  python sort a list in reverse:
    - The python is a large snake that lives in Africa and Asia.
    - Make a list before you go shopping.
    - "Use sorted(items, reverse=True), or items.sort(reverse=True) to sort in place."
    - To reverse a car, look over your shoulder.
    - A Python list keeps its items in order.
