"""Word lists on the subjects of the paper's three news articles, commonest words first."""

_ROYAL_BIRTH = """
princess royal baby birth duchess duke palace hospital daughter queen prince born family throne crowds london
charlotte sister brother parents mother father newborn celebration wing maternity steps cameras announcement heir
monarchy kensington cambridge grandmother grandfather christening midwife doctors nurse pounds ounces weighing
healthy delighted congratulations flowers balloons flags bunting salute cannon bells abbey easel footman crier
cheering waving smiling sleeping shawl bonnet blanket cradle nursery nanny toddler infant girl sibling cousin uncle
aunt godparents highness majesty crown castle estate norfolk windsor buckingham carriage guards regiment parade
ceremony tradition succession title souvenir mugs coins stamps bookmakers odds betting favourite photographers
reporters pavement tents camping fans admirers gifts teddy cards cake champagne toast pink fountain bridge tower
illuminated dress yellow floral designer wedding anniversary couple husband wife labour delivery ward surgeon
overdue arrival visitors relatives portrait album certificate registrar chapel archbishop font gown lace lullaby
pram knitted booties joy thrilled proud wishes blessing household courtiers butler garden balcony jubilee dynasty
ancestors lineage coronation tiara jewels pageant procession trumpet anthem choir banquet guests invitation ribbon
bouquet roses lilies spring dawn doorstep glimpse kiss hug cuddle asleep wrapped carried driven homecoming privacy
"""

_BLACK_HOLES = """
black hole galaxy gravity star light mass telescope astronomers horizon universe matter space energy radiation
orbit supermassive solar gas disc jets physics theory relativity einstein hawking singularity spacetime collapse
neutron supernova quasar cosmic waves detector merger binary spin accretion dust cloud nebula milky core nucleus
particles photons plasma magnetic field heat temperature infrared ultraviolet gamma rays spectrum wavelength
redshift luminosity brightness flare pulse pulsar dwarf giant stellar interstellar cluster halo dark density
pressure velocity speed escape curvature lensing shadow ring image observatory satellite antenna array mirror
instrument signal noise measurement simulation equations quantum entropy paradox information evaporation vacuum
tidal shredded swallowed devouring spiral elliptical distant ancient billion parsec constellation sagittarius
andromeda hubble chandra probe mission launch survey sky celestial astrophysics cosmology expansion inflation
primordial hydrogen helium iron fusion explosion remnant shock wind outflow corona emission absorption eclipse
planet comet asteroid moon sun radius diameter momentum rotation axis trajectory ripples interferometer laser
frequency chirp collision scientists researchers journal hypothesis prediction discovery mystery invisible
infinite wormhole dimension geometry electrons protons neutrinos atoms ionised glowing faint massive compact void
"""

_ELECTION = """
government election party minister parliament vote labour conservative leader campaign policy voters seats
majority coalition commons westminster prime opposition cabinet tax budget economy referendum scotland union
europe manifesto candidate constituency ballot polls turnout debate speech chancellor treasury deficit spending
cuts austerity welfare benefits pensions housing immigration borders health schools tuition wages jobs business
reform bill law legislation amendment committee lords peers speaker backbenchers whip rebellion resignation
reshuffle shadow secretary downing street liberal democrats nationalists greens independence devolution wales
council mayor marginal swing landslide defeat victory mandate pledge promise negotiation treaty brussels
sovereignty membership trade tariffs defence security police justice rights constitution electorate register
canvassing leaflets rally conference delegates activists donors funding lobbying scandal inquiry expenses
spokesman adviser strategist pollster forecast recount declaration deposit incumbent challenger successor
leadership contest nomination hustings slogan broadcast interview headline columnist critics allies rivals
compromise deadlock minority confidence motion division veto statute clause consultation regulation subsidy
transport railways infrastructure borrowing debt growth recession unemployment poverty inequality taxpayers
households strike unions workers employers diplomacy ambassador summit sanctions whitehall officials agenda
"""

# Used by all three articles, so that they overlap a little.
_NEWS = """
said year new people time world week day news told long early later known expected called large small public
group number place end way make come think important recent report likely change future history close great
"""

NEWS_WORDS, *ARTICLES = (words.split() for words in (_NEWS, _ROYAL_BIRTH, _BLACK_HOLES, _ELECTION))
